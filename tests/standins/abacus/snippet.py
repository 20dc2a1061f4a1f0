def calls(case):
    if case.inline:
        return None
    return {
        "imports": ["import abacus"],
        "load": [f"frame = abacus.Frame({case.model})"],
        "infer": ["outputs = [frame.slide(**inputs)]"],
        "outputs": case.by_place(),
    }

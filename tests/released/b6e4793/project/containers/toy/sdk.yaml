title: Toy
module: toy
precompile: toy
probe: probe.py
smoke: {model: smoke.toy}
smoke_for: {'^level: 0$': smoke_plain.py}
unoptimised: {level: 0}
sources:
  - {interpreter: ../../installed/python-1.0, releases: 1.0}
  - {interpreter: ../../installed/python-1.1, releases: 1.1}
  - {interpreter: ../../installed/python-2.0, releases: 2.0}
switches:
  - setting: level
    levels: [1, 0]
    into: toy.load
    code: level=$value
    narrower:
      - {setting: TOY_FUSION, cause: fusion, values: 0, env: true, ignored: no longer read}

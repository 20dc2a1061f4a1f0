switches:
  - setting: level
    levels: [2, 1, 0]
    before: knobs.Session
    defaults: {options: knobs.Options()}
    code: options.level = $value
    narrower:
      - setting: disabled
        cause: the pass $value
        names_from: passes.py
        into: knobs.Session
        code: disabled=$list
  - setting: threads
    cause: more than one thread
    values: 1
    after: [import, knobs.set_threads]
    code: knobs.set_threads($value)
    check: knobs.threads == $value
  - setting: KNOBS_ISA
    values: narrow
    env: true
    ignored: KNOBS_ISA is no longer read
  - setting: mode
    values: safe
    into: knobs.Session
    code: mode="$value"
  - setting: cache
    values: "False"
    after: import
    code: knobs.set_cache($value)

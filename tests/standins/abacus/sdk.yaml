title: Abacus
aliases: beads
module: abacus
probe: probe.py
suffixes: [.beads]
snippet: snippet.py
sources:
  - {interpreter: installed/python-1.0, releases: 1.0}
  - {interpreter: installed/python-1.1, releases: 1.1}
companions: {in_step: abacus-rods}
bug_form:
  Your frame: [environment, model]
  What slipped: [symptom, values, log, window]
  How to slide it: [snippet, steps]
in_reports: {names: abacus, prints: 'BeadError'}

<?xml version="1.0" encoding="utf-8"?>
<testsuites name="reprogrid" tests="18" failures="2" errors="4" skipped="6">
<testsuite name="spare" tests="2" failures="0" errors="1" skipped="0">
<testcase classname="spare.lacks-module" name="1.1 (report)" time="0.176"><error type="error" message="error: the script cannot run in this environment: exception in run: ModuleNotFoundError: No module named &#x27;a_module_that_is_not_installed&#x27;">A script that cannot start

reprogrid run lacks-module --row 1 --release 1.1

Traceback (most recent call last):
  File "&lt;cache&gt;/probes/1aa7319c1e20d51c/reprogrid_probes/script.py", line 83, in run
    runpy.run_path(path, run_name="__main__")
  File "&lt;frozen runpy&gt;", line 291, in run_path
  File "&lt;frozen runpy&gt;", line 98, in _run_module_code
  File "&lt;frozen runpy&gt;", line 88, in _run_code
  File "&lt;cwd&gt;/run.py", line 1, in &lt;module&gt;
ModuleNotFoundError: No module named 'a_module_that_is_not_installed'


Traceback (most recent call last):
  File "&lt;cache&gt;/probes/1aa7319c1e20d51c/reprogrid_probes/script.py", line 83, in run
    runpy.run_path(path, run_name="__main__")
  File "&lt;frozen runpy&gt;", line 291, in run_path
  File "&lt;frozen runpy&gt;", line 98, in _run_module_code
  File "&lt;frozen runpy&gt;", line 88, in _run_code
  File "&lt;cwd&gt;/run.py", line 1, in &lt;module&gt;
    import a_module_that_is_not_installed
ModuleNotFoundError: No module named 'a_module_that_is_not_installed'
</error></testcase>
<testcase classname="spare.no-reference" name="1.1 (report)" time="0.254"><system-out>Passed with a reservation: outputs not compared: only an ONNX model's outputs can be computed.</system-out></testcase>
</testsuite>
<testsuite name="toy" tests="16" failures="2" errors="3" skipped="6">
<testcase classname="toy.large-board" name="1.0 (report, fpga)" time="0.000"><skipped type="blocked" message="blocked: no fpga device with tags large (there is: fpga). Declare one in the lab file; `reprogrid doctor` shows what is found. Claim: fails (reported, not measured)"></skipped></testcase>
<testcase classname="toy.large-board" name="1.1 (report, fpga)" time="0.000"><skipped type="blocked" message="blocked: no fpga device with tags large (there is: fpga). Declare one in the lab file; `reprogrid doctor` shows what is found. Claim: passes (reported, not measured)"></skipped></testcase>
<testcase classname="toy.large-board" name="2.0 (report, fpga)" time="0.000"><skipped type="blocked" message="blocked: no fpga device with tags large (there is: fpga). Declare one in the lab file; `reprogrid doctor` shows what is found."></skipped></testcase>
<testcase classname="toy.large-board" name="3.0 (report, fpga)" time="0.000"><skipped type="blocked" message="blocked: no fpga device with tags large (there is: fpga). Declare one in the lab file; `reprogrid doctor` shows what is found."></skipped></testcase>
<testcase classname="toy.locked-session" name="1.0 (analogue, mode=shared)" time="0.131"></testcase>
<testcase classname="toy.locked-session" name="1.1 (analogue, mode=shared)" time="0.150"></testcase>
<testcase classname="toy.locked-session" name="2.0 (analogue, mode=shared)" time="0.184"><failure type="regression" message="regression: reproduced in 1 of 2 attempts: exception in run: raise RuntimeError(&quot;the session is locked&quot;)">A session is sometimes locked

Reported: passes on &gt;=1.1

reprogrid run locked-session --row 1 --release 2.0 --repeat 2

Traceback (most recent call last):
  File "&lt;cache&gt;/probes/1aa7319c1e20d51c/reprogrid_probes/script.py", line 83, in run
    runpy.run_path(path, run_name="__main__")
  File "&lt;frozen runpy&gt;", line 291, in run_path
  File "&lt;frozen runpy&gt;", line 98, in _run_module_code
  File "&lt;frozen runpy&gt;", line 88, in _run_code
  File "&lt;cwd&gt;/run.py", line 3, in &lt;module&gt;
  File "&lt;project&gt;/installed/toy.py", line 30, in open_session
    raise RuntimeError("the session is locked")
RuntimeError: the session is locked


Traceback (most recent call last):
  File "&lt;cache&gt;/probes/1aa7319c1e20d51c/reprogrid_probes/script.py", line 83, in run
    runpy.run_path(path, run_name="__main__")
  File "&lt;frozen runpy&gt;", line 291, in run_path
  File "&lt;frozen runpy&gt;", line 98, in _run_module_code
  File "&lt;frozen runpy&gt;", line 88, in _run_code
  File "&lt;cwd&gt;/run.py", line 3, in &lt;module&gt;
    toy.open_session()
  File "&lt;project&gt;/installed/toy.py", line 30, in open_session
    raise RuntimeError("the session is locked")
RuntimeError: the session is locked
</failure></testcase>
<testcase classname="toy.locked-session" name="3.0 (analogue, mode=shared)" time="0.000"><error type="error" message="error: toy 3.0 failed its smoke test: exception in load: RuntimeError: no kernel is registered. Repair its recipe in sdk.yaml, or try another image or release. Claim: passes (reported, not measured)">A session is sometimes locked

Reported: passes on &gt;=1.1

reprogrid run locked-session --row 1 --release 3.0</error></testcase>
<testcase classname="toy.no-negate" name="1.0 (report, reporter)" time="0.346"><skipped type="reproduced" message="reproduced, as claimed: exception in load: RuntimeError: negate is not supported"></skipped></testcase>
<testcase classname="toy.no-negate" name="1.1 (report, reporter)" time="0.377"></testcase>
<testcase classname="toy.no-negate" name="2.0 (report, reporter)" time="0.202"><failure type="different failure" message="different failure: different: exception in load: RuntimeError: the kernel table is corrupt">A model that negates does not load

Reported: raises an error on 1.0, fixed in 1.1

reprogrid run no-negate --row 1 --release 2.0

Traceback (most recent call last):
  File "&lt;cache&gt;/probes/1aa7319c1e20d51c/reprogrid_probes/inference.py", line 59, in sdk_call
    return function(*arguments)
           ^^^^^^^^^^^^^^^^^^^^
  File "&lt;project&gt;/containers/toy/probe.py", line 11, in load
    kernel = toy.load(file.read().strip())
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "&lt;project&gt;/installed/toy.py", line 17, in load
    raise RuntimeError("the kernel table is corrupt")
RuntimeError: the kernel table is corrupt


Traceback (most recent call last):
  File "&lt;cache&gt;/probes/1aa7319c1e20d51c/reprogrid_probes/inference.py", line 59, in sdk_call
    return function(*arguments)
           ^^^^^^^^^^^^^^^^^^^^
  File "&lt;project&gt;/containers/toy/probe.py", line 11, in load
    kernel = toy.load(file.read().strip())
             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "&lt;project&gt;/installed/toy.py", line 17, in load
    raise RuntimeError("the kernel table is corrupt")
RuntimeError: the kernel table is corrupt
</failure></testcase>
<testcase classname="toy.no-negate" name="3.0 (report, reporter)" time="0.000"><error type="error" message="error: toy 3.0 failed its smoke test: exception in load: RuntimeError: no kernel is registered. Repair its recipe in sdk.yaml, or try another image or release. Claim: passes (reported, not measured)">A model that negates does not load

Reported: raises an error on 1.0, fixed in 1.1

reprogrid run no-negate --row 1 --release 3.0</error></testcase>
<testcase classname="toy.wrong-double" name="1.0 (report)" time="0.303"></testcase>
<testcase classname="toy.wrong-double" name="1.1 (report)" time="0.284"></testcase>
<testcase classname="toy.wrong-double" name="2.0 (report)" time="0.306"><skipped type="reproduced" message="reproduced, as claimed: wrong values in inference 1: y is off by up to 3 in 3 of 3 values"></skipped></testcase>
<testcase classname="toy.wrong-double" name="3.0 (report)" time="0.000"><error type="error" message="error: toy 3.0 failed its smoke test: exception in load: RuntimeError: no kernel is registered. Repair its recipe in sdk.yaml, or try another image or release.">Doubling gives three times the input

Reported: gives a wrong result on 2.0, passes on &lt;2

reprogrid run wrong-double --row 1 --release 3.0</error></testcase>
</testsuite>
</testsuites>

<?xml version="1.0"?>
<net name="smoke" version="10">
  <layers>
    <layer id="0" name="x" type="Parameter" version="opset1">
      <data element_type="f32" shape="1,8"/>
      <output><port id="0" precision="FP32"><dim>1</dim><dim>8</dim></port></output>
    </layer>
    <layer id="1" name="y" type="ReLU" version="opset1">
      <input><port id="0"><dim>1</dim><dim>8</dim></port></input>
      <output><port id="1" precision="FP32"><dim>1</dim><dim>8</dim></port></output>
    </layer>
    <layer id="2" name="result" type="Result" version="opset1">
      <input><port id="0"><dim>1</dim><dim>8</dim></port></input>
    </layer>
  </layers>
  <edges>
    <edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
    <edge from-layer="1" from-port="1" to-layer="2" to-port="0"/>
  </edges>
</net>

<mujoco model="bench_arm">
  <compiler meshdir="assets"/>
  <default>
    <joint axis="0 1 0" range="-90 90"/>
    <default class="visual"><geom type="mesh" contype="0" conaffinity="0" material="paint"/></default>
  </default>
  <asset>
    <texture type="2d" file="absent.png"/>
    <material name="paint" texture="absent"/>
    <mesh file="absent.obj"/>
    <mesh file="wedge.obj" scale="0.01 0.01 0.01"/>
  </asset>
  <worldbody>
    <body name="base" pos="0 0 0.1">
      <freejoint/>
      <geom type="box" size="0.1 0.1 0.05"/>
      <body name="upper" pos="0 0 0.1">
        <joint name="shoulder"/>
        <geom type="capsule" fromto="0 0 0 0 0 0.4" size="0.05" mass="2"/>
        <geom class="visual" type="sphere" size="0.1" mass="1"/>
        <body name="hand" pos="0 0 0.4">
          <inertial pos="0 0 0" mass="0.5" diaginertia="1 1 9"/>
          <joint name="wrist" actuatorfrcrange="-5 5"/>
          <geom class="visual" mesh="absent"/>
          <geom type="mesh" mesh="wedge" contype="2" conaffinity="2"/>
          <site name="tool" pos="0 0 0.1"/>
        </body>
      </body>
    </body>
  </worldbody>
  <contact><exclude body1="base" body2="upper"/></contact>
  <equality><joint joint1="wrist" joint2="shoulder" polycoef="0.1 -1 0 0 0"/></equality>
  <actuator><position joint="shoulder" gear="2" forcerange="-15 15"/></actuator>
</mujoco>

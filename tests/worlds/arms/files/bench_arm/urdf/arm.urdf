<?xml version="1.0"?>
<robot name="bench_arm">
  <link name="base">
    <visual><geometry><mesh filename="package://nowhere/base.3ds"/></geometry></visual>
    <collision><geometry><box size="0.2 0.4 0.1"/></geometry></collision>
  </link>
  <link name="mount"/>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 0.2"/>
      <mass value="2"/>
      <inertia ixx="0.03" ixy="0.01" ixz="0" iyy="0.03" iyz="0" izz="0.05"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.2"/>
      <geometry><cylinder radius="0.05" length="0.3"/></geometry>
    </collision>
  </link>
  <link name="hand">
    <inertial>
      <mass value="0.5"/>
      <inertia ixx="0" ixy="0" ixz="0" iyy="-1" iyz="0" izz="9"/>
    </inertial>
    <collision><geometry><mesh filename="package://bench_arm/meshes/hand.dae" scale="1 -2 1"/></geometry></collision>
  </link>
  <link name="left">
    <collision><geometry><mesh filename="../meshes/finger.stl"/></geometry></collision>
  </link>
  <link name="right">
    <collision><geometry><sphere radius="0.01"/></geometry></collision>
  </link>
  <link name="tool"/>
  <joint name="bolts" type="fixed">
    <parent link="base"/><child link="mount"/>
    <origin xyz="0 0 0.1" rpy="0 0 1.5707963267948966"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="mount"/><child link="upper"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1" upper="2" effort="30" velocity="1.5"/>
  </joint>
  <joint name="wrist" type="continuous">
    <parent link="upper"/><child link="hand"/>
    <origin xyz="0 0 0.4"/><axis xyz="0 0 1"/>
  </joint>
  <joint name="grip" type="prismatic">
    <parent link="hand"/><child link="left"/>
    <limit upper="0.04" effort="0" velocity="0.2"/>
  </joint>
  <joint name="follow" type="prismatic">
    <parent link="hand"/><child link="right"/>
    <limit lower="-0.04" upper="0.01" effort="0" velocity="0"/>
    <mimic joint="grip" multiplier="-1" offset="0.01"/>
  </joint>
  <joint name="flange" type="fixed">
    <parent link="hand"/><child link="tool"/>
    <origin xyz="0 0 0.1" rpy="1.5707963267948966 0 1.5707963267948966"/>
  </joint>
  <gazebo><sensor:camera topic="$(arg topic)"/></gazebo>
</robot>

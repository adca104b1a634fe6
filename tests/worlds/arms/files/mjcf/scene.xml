<mujoco model="bench">
  <include file="arm.xml"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <body name="door" pos="1 0 0">
      <joint name="hinge"/>
      <geom type="box" size="0.01 0.2 0.3"/>
    </body>
  </worldbody>
  <contact><exclude body1="world" body2="upper"/></contact>
  <keyframe><key qpos="0 0 0 1 0 0 0 0 0 0"/></keyframe>
</mujoco>

<mujoco model="push">
  <!-- Seen from above. Joint friction stands for the table, so nothing needs gravity. -->
  <option timestep="0.005" gravity="0 0 0" integrator="implicitfast"/>
  <default>
    <geom friction="0.3" solref="0.01 1" solimp="0.95 0.99 0.001"/>
    <joint type="slide"/>
    <position kp="1500" kv="40" forcerange="-15 15"/>
  </default>
  <worldbody>
    <body name="finger">
      <joint name="finger x" axis="1 0 0"/>
      <joint name="finger y" axis="0 1 0"/>
      <geom type="sphere" size="0.01" mass="0.3"/>
    </body>
    <body name="block">
      <joint name="block x" axis="1 0 0" frictionloss="1" damping="8"/>
      <joint name="block y" axis="0 1 0" frictionloss="1" damping="8"/>
      <geom type="box" size="0.029 0.029 0.05" mass="0.2"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="finger x"/>
    <position joint="finger y"/>
  </actuator>
</mujoco>

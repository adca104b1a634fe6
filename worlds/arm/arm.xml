<!-- A 6-joint arm with a reach of about 1 m. The site `tip` lies between its fingers. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <default>
    <joint range="-3.1 3.1"/>
    <geom type="capsule"/>
  </default>
  <worldbody>
    <body name="base">
      <geom type="cylinder" pos="0 0 0.04" size="0.08 0.04"/>
      <body name="turret" pos="0 0 0.2">
        <joint name="yaw" axis="0 0 1"/>
        <geom fromto="0 0 -0.04 0 0 0" size="0.06" mass="3"/>
        <body name="upper_arm">
          <joint name="shoulder" axis="0 1 0" range="-1.9 1.9"/>
          <geom fromto="0 0 0 0 0 0.42" size="0.05" mass="4"/>
          <body name="elbow" pos="0 0 0.42">
            <joint name="elbow" axis="0 1 0" range="-2.6 2.6"/>
            <geom fromto="0 0 0 0 0 0.12" size="0.045" mass="1.5"/>
            <body name="forearm" pos="0 0 0.22">
              <joint name="roll" axis="0 0 1"/>
              <geom fromto="0 0 0 0 0 0.1" size="0.038" mass="1"/>
              <body name="wrist" pos="0 0 0.18">
                <joint name="wrist" axis="0 1 0" range="-2.1 2.1"/>
                <geom type="sphere" size="0.04" mass="0.5"/>
                <body name="hand" pos="0 0 0.08">
                  <joint name="flange" axis="0 0 1"/>
                  <geom type="box" size="0.025 0.05 0.02" mass="0.4"/>
                  <geom fromto="0 0.04 0.02 0 0.04 0.08" size="0.01" mass="0.05"/>
                  <geom fromto="0 -0.04 0.02 0 -0.04 0.08" size="0.01" mass="0.05"/>
                  <site name="tip" pos="0 0 0.07"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>

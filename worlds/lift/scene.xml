<!--
  A 7-joint arm that holds a 4 kg load beside a wall. lift_model.py repeats the lengths and radii.

  Gravity compensation passes through the motors, so it counts against their torque limits. Each joint's
  friction is a quarter of its limit: an overloaded arm stalls and does not sag, which would be a free
  shortcut that the model lacks. Contacts are off because a move that would collide is never made.
-->
<mujoco model="lift">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast">
    <flag contact="disable"/>
  </option>

  <default>
    <joint actuatorgravcomp="true"/>
    <default class="link">
      <geom type="capsule" size="0.04" rgba="0.9 0.5 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 3"/>
    <geom name="floor" type="plane" size="2 2 0.1"/>
    <geom name="pedestal" type="box" pos="0 0 0.25" size="0.05 0.05 0.25"/>
    <!-- Each instance sets the wall's height. -->
    <geom name="wall" type="box" pos="0.775 0 0.375" size="0.425 0.05 0.375" rgba="0.4 0.4 0.5 1"/>

    <body pos="0 0 0.5" gravcomp="1" childclass="link">
      <joint name="yaw" axis="0 0 1" actuatorfrcrange="-80 80" frictionloss="20" damping="30" armature="1"/>
      <geom fromto="0 0 0 0 0 0.2" mass="2"/>
      <body pos="0 0 0.2" gravcomp="1">
        <joint name="shoulder" axis="0 1 0" actuatorfrcrange="-74 74" frictionloss="18.5" damping="30" armature="1"/>
        <geom fromto="0 0 0 0 0 0.21" mass="1.5"/>
        <body pos="0 0 0.21" gravcomp="1">
          <joint name="upper_roll" axis="0 0 1" actuatorfrcrange="-40 40" frictionloss="10" damping="16" armature="0.5"/>
          <geom fromto="0 0 0 0 0 0.21" mass="1.2"/>
          <body pos="0 0 0.21" gravcomp="1">
            <joint name="elbow" axis="0 1 0" actuatorfrcrange="-45 45" frictionloss="11.25" damping="16" armature="0.5"/>
            <geom fromto="0 0 0 0 0 0.2" mass="1"/>
            <body pos="0 0 0.2" gravcomp="1">
              <joint name="fore_roll" axis="0 0 1" actuatorfrcrange="-15 15" frictionloss="3.75" damping="4" armature="0.1"/>
              <geom fromto="0 0 0 0 0 0.2" mass="0.8"/>
              <body pos="0 0 0.2" gravcomp="1">
                <joint name="wrist" axis="0 1 0" actuatorfrcrange="-15 15" frictionloss="3.75" damping="4" armature="0.1"/>
                <geom fromto="0 0 0 0 0 0.08" mass="0.5"/>
                <body pos="0 0 0.08" gravcomp="1">
                  <joint name="hand_roll" axis="0 0 1" actuatorfrcrange="-5 5" frictionloss="1.25" damping="1" armature="0.05"/>
                  <geom fromto="0 0 0 0 0 0.05" mass="0.2"/>
                  <geom name="load" type="sphere" pos="0.03 0 0.1" size="0.07" mass="4" rgba="0.8 0.1 0.1 1"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="yaw" kp="1500" kv="70"/>
    <position joint="shoulder" kp="1500" kv="70"/>
    <position joint="upper_roll" kp="800" kv="37.3"/>
    <position joint="elbow" kp="800" kv="37.3"/>
    <position joint="fore_roll" kp="200" kv="9.3"/>
    <position joint="wrist" kp="200" kv="9.3"/>
    <position joint="hand_roll" kp="50" kv="2.3"/>
  </actuator>
</mujoco>

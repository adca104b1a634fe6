<!-- A bench with a bin on one side of the arm, a shelf on the other, and a post behind it. -->
<mujoco model="cell">
  <default>
    <geom type="box"/>
  </default>
  <worldbody>
    <geom name="bench" pos="0.15 0 -0.021" size="0.9 1 0.02"/>
    <geom name="post" type="cylinder" pos="-0.4 0 0.6" size="0.05 0.6"/>
    <body name="bin" pos="0.4 -0.5 0.07">
      <geom pos="0.2 0 0" size="0.01 0.2 0.07"/>
      <geom pos="-0.2 0 0" size="0.01 0.2 0.07"/>
      <geom pos="0 0.2 0" size="0.2 0.01 0.07"/>
      <geom pos="0 -0.2 0" size="0.2 0.01 0.07"/>
    </body>
    <body name="shelf" pos="0.3 0.75 0">
      <geom pos="0 0 0.25" size="0.3 0.15 0.01"/>
      <geom pos="0 0 0.62" size="0.3 0.15 0.01"/>
      <geom pos="0.3 0 0.32" size="0.01 0.15 0.32"/>
      <geom pos="-0.3 0 0.32" size="0.01 0.15 0.32"/>
    </body>
  </worldbody>
</mujoco>

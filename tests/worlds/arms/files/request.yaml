group_name: arm
start_state:
  joint_state:
    name: [wrist, shoulder]
    position: [0.5, -1]
goal_constraints:
- joint_constraints:
  - {joint_name: shoulder, position: 1.25, tolerance_above: 0.001}
  - {joint_name: wrist, position: 3e-1}
path_constraints: {name: '', joint_constraints: []}

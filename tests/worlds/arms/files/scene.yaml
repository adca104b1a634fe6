name: bench
robot_state:
  joint_state: {name: [wrist, shoulder, other], position: [0.5, -25e-2, 1]}
  multi_dof_joint_state:
    joint_names: [virtual]
    transforms: [{translation: [1, 0, 0], rotation: [0, 0, 0, 1]}]
  attached_collision_objects:
  - link_name: hand
    touch_links: [left]
    weight: 0.3
    object:
      id: cup
      header: {frame_id: tool}
      primitives: [{type: sphere, dimensions: [0.02]}]
      primitive_poses: [{position: [0, 0.05, 0]}]
fixed_frame_transforms:
- {header: {frame_id: camera}, child_frame_id: odom, transform: {translation: [0, 0, 2]}}
- {header: {frame_id: odom}, child_frame_id: odom, transform: {rotation: {w: 1}}}
allowed_collision_matrix:
  entry_names: [table, upper, hand]
  entry_values: [[false, true, false], {enabled: [True, False, False]}, [0, 0, 0]]
world:
  collision_objects:
  - header:
      stamp: {sec: 0, nanosec: 0}
      frame_id: mount
    id: table
    type: {key: '', db: ''}
    pose:
      position: {x: 1.0, y: 0.0, z: 0.0}
      orientation: {x: 0.0, y: 0.0, z: 1.0, w: 1.0}
    primitives:
    - {type: 1, dimensions: [0.2, 0.4, 0.6], polygon: {points: []}}
    - {type: CYLINDER, dimensions: [0.5, 0.1]}
    primitive_poses:
    - {position: [0.5, 0, 0], orientation: [0, 0, 0, 0]}
    - {position: [0, 0, 1], orientation: [0, 0, 0, 1]}
    operation: "\0"
  - id: base
    header: {frame_id: /camera}
    primitives: [{type: 4, dimensions: [0.4, 0.1]}]
  - id: sheet
    meshes:
    - vertices: [[3, 0, 0], [4, 0, 0], {x: 3, y: 1, z: 0}]
      triangles: [[0, 1, 2]]
  - id: wall
    planes: [{coef: [2, 0, 0, -10]}]
  octomap:
    octomap: {id: '', data: []}
---

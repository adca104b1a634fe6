"""From and to ROS, through files: bags in, keepout masks and routes out."""

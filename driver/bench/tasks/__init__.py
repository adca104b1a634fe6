"""`raycmax bench tasks`: the default agent and its rivals on other people's tasks, and on vehicles."""

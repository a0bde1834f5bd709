"""Objects for other operators: gateways, meshes and monitoring. `contracts` says how to add one."""

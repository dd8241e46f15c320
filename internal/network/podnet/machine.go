package podnet

// MachineAnnotation marks a node of the overlay. It names the node whose machine it runs on: its own
// name, unless it is a guest.
const MachineAnnotation = "proa.run/machine"

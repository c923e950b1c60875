apiVersion: v2
name: veil
description: Runs a neural network on inputs that the server cannot see.
type: application
version: 0.3.0
appVersion: 0.3.0
# For autoscaling on one container's CPU.
kubeVersion: ">=1.30.0-0"

apiVersion: v2
name: web
version: 1.0.0
# A server whose version reads as a pre-release fails this.
kubeVersion: ">=1.30.0"

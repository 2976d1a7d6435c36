apiVersion: v2
name: triton
version: 1.0.0

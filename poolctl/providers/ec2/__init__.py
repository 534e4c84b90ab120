"""EC2 without Auto Scaling groups: each machine is launched by an instant fleet."""

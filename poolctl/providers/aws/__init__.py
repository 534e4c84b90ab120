"""AWS EC2 Auto Scaling groups. Needs the extra `aws`."""

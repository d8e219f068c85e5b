"""What Likewise is measured against. Each module has `measure(workload, scratch)`."""

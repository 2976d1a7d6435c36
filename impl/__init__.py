"""What Triton's scheduler does, with no threads and no wall clock."""

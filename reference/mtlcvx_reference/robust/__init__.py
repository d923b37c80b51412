"""What makes a conic solver's answer trustworthy: units, duals, repairs, retries and back ends."""

"""A primal-dual interior-point method, for problems whose Newton system has a small side."""

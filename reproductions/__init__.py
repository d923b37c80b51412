"""The papers' experiments, rerun through the public interface: one command a paper."""

"""The suites that judge a world model: `prediction` and `mpc`."""

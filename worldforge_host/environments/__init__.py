"""Running a policy in an environment that has Gymnasium's interface, and replaying that later."""

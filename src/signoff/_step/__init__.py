"""The verified step that every loop calls: it takes a task through one attempt, its checks and shipping."""

"""What forest estimators and their engines share: tasks, options, requests and the engines' protocol."""

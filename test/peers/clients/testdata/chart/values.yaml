tag: 1
budget: false

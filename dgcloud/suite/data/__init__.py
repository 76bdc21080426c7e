"""What a model is fed, and what it should give: shapes, tensors, labels and tolerances."""

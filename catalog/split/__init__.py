"""Create schemes: the stored assignments from which the view ``splits`` derives each domain's split."""

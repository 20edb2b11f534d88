"""What a log says about policies other than its own: learned models of it, and the choices made in them."""

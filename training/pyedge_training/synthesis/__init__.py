"""Made-up rows of the rare class: diffusion, the rules that they obey, and checks on them."""

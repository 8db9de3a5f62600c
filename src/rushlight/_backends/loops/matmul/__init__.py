"""Matrix products: their lowering, the choice of tiles and blocks, and the routines that they are made of."""

"""Tables as features: a recipe is learnt from column profiles, and an encoder follows it."""

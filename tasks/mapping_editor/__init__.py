"""What the mapping editor knows: the controls of each step, the draft being edited, and its diagram."""

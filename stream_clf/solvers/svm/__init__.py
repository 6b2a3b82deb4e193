"""The exact linear SVM, where the stacks do not solve it: on narrow data above all."""

"""Douglas-Rachford splitting between the loss and the penalty: the method for any prox."""

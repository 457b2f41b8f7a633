"""One file a method, on the contract in `base`; `registry` names them."""

"""Every private name of TensorFlow, TFT or Beam that this package relies on."""

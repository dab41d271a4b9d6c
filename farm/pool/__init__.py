"""Process life: gets a case to a device's child and brings the attempt back, locally or over Ray."""

"""This computer as a farm of one device. It needs no Java, account or network."""

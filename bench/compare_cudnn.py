"""Another name for compare_layers.py, whose default peer is cuDNN."""

from compare_layers import main

if __name__ == "__main__":
    main()

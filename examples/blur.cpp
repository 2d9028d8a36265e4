// Blurs a photo on the best device there is: blur IN.jpg OUT.png
#include <iostream>
#include <sporkle/sporkle.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 3) throw sporkle::InputError("usage: blur IN.jpg OUT.png");
  const sporkle::Device device("auto");
  const std::vector<float> box(75, 1.0F / 25);  // One 5x5 filter for each colour.
  const sporkle::Conv2d blur(device, sporkle::ArrayView(box, {3, 1, 5, 5}), {},
                             {.padding = sporkle::Padding::same(), .groups = 3});

  const sporkle::Tensor photo = device.tensor(sporkle::load_array(argv[1], {.channels = 3}));
  const sporkle::Tensor twice = blur(blur(photo));  // Stays on the device.
  sporkle::save_array(argv[2], twice.read());
  std::cout << "blurred on " << device.info().name << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

// ask MODEL QUESTION: streams the model's answer.
#include <mlxcel/Generator.h>

#include <iostream>

int main(int argc, char **argv) {
  if (argc != 3) {
    std::cerr << "usage: ask MODEL QUESTION\n";
    return 2;
  }
  try {
    mlxcel::Generator generator(argv[1]);
    mlxcel::Generator::Sampling sampling;
    sampling.maxTokens = 64;
    sampling.temperature = 0;
    generator.chat({{"user", argv[2]}}, sampling, [](std::string_view text) {
      return static_cast<bool>(std::cout << text << std::flush);
    });
    std::cout << '\n';
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}

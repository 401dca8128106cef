// A server that reads its weights from disk only once. They stay on the node as a named region, so after a
// crash or an upgrade the server reopens them at once. The model is a table of embeddings: given a token's
// number, the server prints that row.
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "command_line.hpp"
#include "farheap/endpoint.hpp"

namespace {

using namespace std::chrono_literals;

using Embedding = std::array<float, 4>;

constexpr const char* kUsage = R"(Usage: farheap-model-server FILE [--name NAME] [--memory host|gpu]

Reads a token's number from each line of standard input, and answers with that row of FILE, which holds rows of four
floats. The weights stay under NAME (default: the file's) until `farheap regions remove NAME`, and until then FILE
is not read again.
)";

farheap::Region load_weights(const farheap::Endpoint& endpoint, const std::string& name,
                             const std::string& path, farheap::Memory memory) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + quote(path));
  farheap::Region weights = endpoint.create(name, std::filesystem::file_size(path), memory);
  std::vector<char> piece(std::size_t{16} << 20U);
  for (std::size_t done = 0; done < weights.bytes(); done += piece.size()) {
    piece.resize(std::min(piece.size(), weights.bytes() - done));
    if (!file.read(piece.data(), static_cast<std::streamsize>(piece.size())))
      throw std::runtime_error(quote(path) + " has ended early");
    weights.put(done, piece.data(), piece.size());
  }
  weights.publish();  // Others can open the region only from here on, so nobody sees half a model.
  std::cerr << "read the weights from " << quote(path) << '\n';
  return weights;
}

/// If several servers start together, one reads the file and the others wait for it.
farheap::Region find_weights(const farheap::Endpoint& endpoint, const std::string& name,
                             const std::string& path, farheap::Memory memory) {
  for (std::chrono::seconds timeout = 0s;; timeout = 1s) {
    try {
      farheap::Region weights = endpoint.open(name, timeout);
      std::cerr << "found the weights on node " << weights.node() << '\n';
      return weights;
    } catch (const farheap::Error& error) {
      if (error.status() != FARHEAP_NOT_FOUND) throw;
    }
    try {
      return load_weights(endpoint, name, path, memory);
    } catch (const farheap::Error& error) {
      if (error.status() != FARHEAP_NAME_TAKEN) throw;
    }
  }
}

void answer_tokens(const farheap::Region& weights) {
  const std::size_t tokens = weights.bytes() / sizeof(Embedding);
  if (tokens == 0) throw std::runtime_error("the weights are shorter than one row");
  for (std::string line; std::getline(std::cin, line);) {
    try {
      Embedding row{};
      weights.get(&row, Flag{"a line", line}.number<std::size_t>(0, tokens - 1) * sizeof row, 1);
      std::cout << row[0] << ' ' << row[1] << ' ' << row[2] << ' ' << row[3] << '\n' << std::flush;
    } catch (const std::invalid_argument& mistake) {
      std::cout << "error: " << mistake.what() << '\n' << std::flush;
    }
  }
}

void serve(const std::vector<Flag>& flags) {
  std::string path;
  std::string name;
  farheap::Memory memory = farheap::Memory::host;
  for (const Flag& flag : flags) {
    if (flag.name.empty() && path.empty()) {
      path = flag.value;
    } else if (flag.name == "--name") {
      name = flag.value;
    } else if (flag.chooses_memory() && flag.value != "auto") {
      memory = flag.value == "gpu" ? farheap::Memory::gpu : farheap::Memory::host;
    } else {
      throw std::invalid_argument("cannot use " + quote(flag.name.empty() ? flag.value : flag.name, 80));
    }
  }
  if (path.empty()) throw std::invalid_argument("no file is named");
  if (name.empty()) name = std::filesystem::path(path).filename();
  const farheap::Endpoint endpoint = farheap::attach();
  answer_tokens(find_weights(endpoint, name, path, memory));
}

}  // namespace

int main(int argc, char** argv) { return run_example({"farheap-model-server", kUsage, serve}, argc, argv); }

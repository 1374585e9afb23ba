// Files of token ids, as nanoGPT and llm.c write them, cut into blocks where they lie.
#include <trainhost/data.hpp>

#include "lib/rows/data_file.hpp"
#include "lib/tasks/encoders/blocks.hpp"
#include "token_file.hpp"

namespace trainhost {
namespace {

class TokenBlocks : public Dataset {
 public:
  TokenBlocks(std::shared_ptr<DataFile> file, size_t width, int64_t block_size,
              const tasks::ModelLimits& limits)
      : file_(std::move(file)),
        tokens_(parse_tokens(file_->bytes(), width, file_->path())),
        block_size_(block_size) {
    if (tokens_.rows() < block_size) {
      throw input_error("{} has {} tokens, which fill no block of {}. Lower block_size",
                        tokens_.origin, tokens_.rows(), block_size);
    }
    check_every_token(limits);
  }

  [[nodiscard]] int64_t size() const override { return tokens_.rows() / block_size_; }

  void read(std::span<const int64_t> indices, const BatchWriter& batch) override {
    tasks::write_blocks(indices, block_size_, batch, [&](int64_t block, int64_t* ids) {
      tokens_.copy_to(block * block_size_, std::span(ids, block_size_));
      if (budget_.is_spent_after(block_size_ * tokens_.type.size())) file_->evict(file_->bytes());
    });
  }

  [[nodiscard]] std::string describe() const override {
    return dump_json(Schema{.task = "causal_lm"}.to_json());
  }

 private:
  void check_every_token(const tasks::ModelLimits& limits) const {
    constexpr int64_t stride = 1 << 18;
    const uint64_t end = limits.vocabulary > 0 ? limits.vocabulary : uint64_t{1} << 63;
    std::vector<int64_t> ids;
    for (int64_t first = 0; first < tokens_.rows(); first += stride) {
      ids.resize(std::min(stride, tokens_.rows() - first));
      tokens_.copy_to(first, ids);
      file_->evict(tokens_.bytes.substr(first * tokens_.type.size(), stride * tokens_.type.size()));
      const auto bad = std::ranges::find_if(ids, [&](uint64_t id) { return id >= end; });
      try {
        if (bad != ids.end()) limits.check_token(*bad);
      } catch (const InputError& error) {
        throw input_error("{}, token {} (read as uint{}): {}", tokens_.origin,
                          first + (bad - ids.begin()) + 1, tokens_.type.bits, error.what());
      }
    }
  }

  std::shared_ptr<DataFile> file_;
  rows::Array tokens_;
  int64_t block_size_;
  rows::PageBudget budget_;
};

struct Tokens {
  Host host;

  [[nodiscard]] std::unique_ptr<Dataset> open(const trainhost_data_request& raw) const {
    const tasks::Request request = tasks::make_request(host, raw);
    const std::string dtype = host.option("dtype").text();
    const size_t width = dtype == "auto" ? 0 : std::stoul(dtype.substr(4)) / 8;
    const int64_t block_size = tasks::choose_block_size(request);
    return open_watched([&](DataFiles& files) {
      return std::make_unique<TokenBlocks>(files.map(request.path), width, block_size,
                                           request.limits);
    });
  }

  static const void* extension(std::string_view id) { return data_extension<Tokens>(id); }
};

}  // namespace
}  // namespace trainhost

TRAINHOST_PLUGIN(trainhost::Tokens,
                 {.id = "tokens",
                  .version = TRAINHOST_VERSION,
                  .description = "Reads files of token ids, as nanoGPT and llm.c write them",
                  .provides = "data:*.bin",
                  .options = {trainhost::choice(
                      "dtype", "auto|uint16|uint32|uint64", "auto",
                      "A token's type; auto takes it from an llm.c header, or else is uint16")}})

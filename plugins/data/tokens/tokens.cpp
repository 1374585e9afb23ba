// Files of token ids, as nanoGPT and llm.c write them, cut into blocks where they lie.
#include <fmt/format.h>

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
        tokens_(TokenFile::parse(file_->bytes(), width, file_->path().string())),
        block_size_(block_size) {
    const std::string path = file_->path();
    if (tokens_.size() < block_size) {
      throw InputError(fmt::format("{} has {} tokens, which fill no block of {}. Lower block_size",
                                   path, tokens_.size(), block_size));
    }
    check_every_token(path, limits);
  }

  [[nodiscard]] int64_t size() const override { return tokens_.size() / block_size_; }

  void read(std::span<const int64_t> indices, const BatchWriter& batch) override {
    tasks::write_blocks(indices, block_size_, batch, [&](int64_t block, int64_t* ids) {
      const TokenFile part = tokens_.part(block * block_size_, block_size_);
      part.copy_to(ids);
      if (budget_.is_spent_after(part.bytes.size())) file_->evict(file_->bytes());
    });
  }

  [[nodiscard]] std::string describe() const override {
    return dump_json(Schema{.task = "causal_lm"}.to_json());
  }

 private:
  void check_every_token(const std::string& path, const tasks::ModelLimits& limits) const {
    constexpr int64_t stride = 1 << 18;
    const uint64_t end = limits.vocabulary > 0 ? limits.vocabulary : uint64_t{1} << 63;
    std::vector<int64_t> ids;
    for (int64_t first = 0; first < tokens_.size(); first += stride) {
      const TokenFile part = tokens_.part(first, stride);
      ids.resize(part.size());
      part.copy_to(ids.data());
      file_->evict(part.bytes);
      const auto bad = std::ranges::find_if(ids, [&](uint64_t id) { return id >= end; });
      try {
        if (bad != ids.end()) limits.check_token(*bad);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}, token {} (read as uint{}): {}", path,
                                     first + (bad - ids.begin()) + 1, 8 * part.width,
                                     error.what()));
      }
    }
  }

  std::shared_ptr<DataFile> file_;
  TokenFile tokens_;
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

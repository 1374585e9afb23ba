// Copies of the host's tensors in shared memory, for the length of one call.
#pragma once

#include <list>
#include <map>

#include "lib/isolation/wire.hpp"

namespace trainhost::isolation {

class Loans final : public TensorMemory {
 public:
  enum class Kind : uint8_t { read, written, evaluation_weights };

  explicit Loans(int shared_file);

  /// The same memory of the host's gives the same block, with what the child has written there.
  Block lend(void* data, uint64_t size) override;
  /// Lends it, to be copied back by `apply_writes`.
  void lend_to_write(const DLTensor& tensor, Kind kind);
  /// Ends loans early, since their memory in the host is gone.
  void take_back(const void* data);
  void take_back_all(Kind kind);

  void apply_writes() const;
  /// Ends all loans. Their blocks are kept for the next call.
  void clear();

  /// Lets the host see the child's writes for a scope, and then takes them out again.
  class Preview {
   public:
    explicit Preview(const Loans& loans);
    ~Preview();
    Preview(const Preview&) = delete;
    Preview& operator=(const Preview&) = delete;

   private:
    std::map<void*, std::string> originals_;
  };

 private:
  struct Buffer {
    Buffer(int file, Block where) : block(where), mapping(file, where.offset, where.size) {}
    Block block;
    Mapping mapping;
  };
  struct Loan {
    Buffer* buffer;
    uint64_t size;
    Kind kind = Kind::read;
  };

  Buffer* take_buffer(uint64_t size);

  int file_;
  uint64_t file_size_;
  std::list<Buffer> buffers_;
  std::multimap<uint64_t, Buffer*> free_;  ///< by size
  std::map<void*, Loan, std::less<>> loans_;
};

}  // namespace trainhost::isolation

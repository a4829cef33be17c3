class StageProducts(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


class PipelineProducts(dict):
    def set_stage_attrs(self, stage, attr_dict):
        self.setdefault(stage, StageProducts()).update(attr_dict)

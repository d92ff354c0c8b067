<?xml version='1.0' encoding='utf-8'?>
<qgis version="3.22" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1">
      <colorPalette>
        <paletteEntry value="1" label="1" color="#2e76b8" alpha="255" />
        <paletteEntry value="2" label="2" color="#e8e859" alpha="255" />
        <paletteEntry value="3" label="3" color="#e86b48" alpha="255" />
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>